// No part of a tree is made by a literal or by `new Array`. Once V8 has seen the objects of such a
// site survive a collection, as a half-built tree's do, it allocates all later ones in the old
// generation, where they keep whole trees alive. That doubles the cost of a tree.

/** Builds an object from the next values of the tape that is being read. */
export type Constructor = () => object;

/** Compiling costs about as much as building this many objects without it. */
const USES_BEFORE_COMPILING = 32;
/** V8 makes a dictionary of an object with more keys, so compiling would gain nothing. */
const MAX_KEYS = 127;
const MAX_KEY_CHARS = 4096;
const MAX_SHAPES = 1024;

/** A list of keys, with the fastest constructor that it has earned. */
export interface Shape {
  construct: Constructor;
}

/** Sets a key as JSON.parse does: an own property, whatever Object.prototype has under that name. */
export function put(object: Record<string, unknown>, key: string, value: unknown): void {
  if (key in Object.prototype) {
    Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
  } else {
    object[key] = value;
  }
}

/** Returns an array with room for `length` values. */
export function arrayOf(length: number): unknown[] {
  return Array(length);
}

/** Makes a function's instances plain objects. */
export function plain<Values extends unknown[]>(
  fill: (this: Record<string, unknown>, ...values: Values) => void,
): new (
  ...values: Values
) => object {
  fill.prototype = Object.prototype;
  return fill as never;
}

/** The shapes of recent tapes, shared so that each is compiled once. */
export class Shapes {
  readonly #next: () => unknown;
  readonly #known = new Map<string, Shape>();
  #canCompile = true;

  /** `next` builds the tape's next value. */
  constructor(next: () => unknown) {
    this.#next = next;
  }

  get(keys: string[]): Shape {
    if (keys.length > MAX_KEYS || keys.reduce((sum, key) => sum + key.length, 0) > MAX_KEY_CHARS) {
      return { construct: () => this.#assign(keys) };
    }
    const signature = JSON.stringify(keys);
    let shape = this.#known.get(signature);
    if (shape === undefined) {
      // Parsing gives copies of the keys, which pin nothing of the tape.
      shape = this.#create(JSON.parse(signature));
      if (this.#known.size === MAX_SHAPES) this.#known.delete(this.#known.keys().next().value as string);
    } else {
      this.#known.delete(signature);
    }
    this.#known.set(signature, shape);
    return shape;
  }

  #create(keys: string[]): Shape {
    let uses = 0;
    const shape: Shape = {
      construct: () => {
        uses++;
        if (uses === USES_BEFORE_COMPILING) shape.construct = this.#compile(keys) ?? this.#copier(keys);
        return this.#assign(keys);
      },
    };
    return shape;
  }

  #assign(keys: string[]): object {
    const object = {};
    for (const key of keys) put(object, key, this.#next());
    return object;
  }

  /** Returns a constructor for these keys alone, or nothing where the process forbids that. */
  #compile(keys: string[]): Constructor | undefined {
    // Assigning to a key such as __proto__ would not make a property.
    if (!this.#canCompile || keys.some((key) => key in Object.prototype)) return undefined;
    // A JSON string is a valid literal.
    const fill = keys.map((key) => `this[${JSON.stringify(key)}]=next();`).join("");
    try {
      const source = `const Made = plain(function () {${fill}}); return () => new Made()`;
      return new Function("next", "plain", source)(this.#next, plain);
    } catch (error) {
      if (!(error instanceof EvalError)) throw error;
      this.#canCompile = false;
      return undefined;
    }
  }

  /** Returns a constructor that fills in a copy of a finished object, whose keys are all its own. */
  #copier(keys: string[]): Constructor {
    const template = Object.fromEntries(keys.map((key) => [key, null as unknown]));
    const next = this.#next;
    return () => {
      const object = { ...template };
      for (const key of keys) object[key] = next();
      return object;
    };
  }
}
