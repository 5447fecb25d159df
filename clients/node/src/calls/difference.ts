/** Returns the path of the first place where two trees differ, key order included, or undefined if they are equal. */
export function firstDifference(ours: unknown, theirs: unknown): string | undefined {
  if (Object.is(ours, theirs)) return undefined;
  if (!isBranch(ours) || !isBranch(theirs) || Array.isArray(ours) !== Array.isArray(theirs)) return "";
  const ourKeys = Object.keys(ours);
  const theirKeys = Object.keys(theirs);
  for (let i = 0; i < Math.max(ourKeys.length, theirKeys.length); i++) {
    const key = ourKeys[i] ?? theirKeys[i];
    const below = ourKeys[i] === theirKeys[i] ? firstDifference(ours[key], theirs[key]) : "";
    if (below !== undefined) return (Array.isArray(ours) ? `[${key}]` : `.${key}`) + below;
  }
  return undefined;
}

function isBranch(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}
