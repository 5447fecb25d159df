import { Fifo } from "./fifo";

/** No further slice starts once a turn has lasted this long. */
const TURN_MS = 1;

/** A slice of work. It returns true if it goes on in microtasks, whose time cannot be measured here. */
type Slice = () => boolean;

const slices = new Fifo<Slice>();
let scheduled = false;

/** Runs a slice in a later turn of the event loop. All calls share one queue, so many do not add up to a long turn. */
export function inTurn(slice: Slice): void {
  slices.push(slice);
  if (scheduled) return;
  scheduled = true;
  setImmediate(runTurn);
}

function runTurn(): void {
  const end = performance.now() + TURN_MS;
  for (let slice = slices.shift(); slice; slice = slices.shift()) {
    if (slice() || performance.now() > end) break;
  }
  scheduled = slices.first !== undefined;
  if (scheduled) setImmediate(runTurn);
}
