/** More names than this in one piece are data, such as ids, and unlikely to come again. */
const MAX_NAMES = 1024;
/** A key whose value has changed this often in a row is an id or a time, and comparing those only costs. */
const MAX_CHANGES = 24;

/** A key, or a string in an array, and where its text is. */
export class Name {
  /** Where the name is in quotes, and its length there: 0 until it has been written. */
  at = 0;
  bytes = 0;
  /** The string that it last had as a key, and the length of the two together, from `at`: 0 until it has had one. */
  value = "";
  fieldBytes = 0;
  changes = 0;
  /** The name that last came after it. */
  next: Name = this;

  constructor(readonly text: string) {}

  /** Whether this is the value that it last had. */
  stillHas(value: string): boolean {
    if (this.changes >= MAX_CHANGES || this.fieldBytes === 0) return false;
    const same = this.value === value;
    this.changes = same ? 0 : this.changes + 1;
    return same;
  }
}

/**
 * The names in some rows. Rows mostly have the same keys in the same order, and often the same values,
 * and to copy their bytes costs a fraction of reading a string.
 */
export class Repeats {
  readonly #names = new Map<string, Name>();
  #last = new Name("");

  /** Returns the entry of the name that comes next, or nothing if there is no room for one. */
  find(text: string): Name | undefined {
    const last = this.#last;
    const name = last.next.text === text ? last.next : this.#lookUp(text);
    if (!name) return undefined;
    last.next = name;
    this.#last = name;
    return name;
  }

  #lookUp(text: string): Name | undefined {
    const names = this.#names;
    if (names.size >= MAX_NAMES) return undefined;
    let name = names.get(text);
    if (!name) {
      name = new Name(text);
      names.set(text, name);
    }
    return name;
  }
}
