// biome-ignore-all lint/correctness/noUndeclaredVariables: Maestro provides the globals
let count = 0;
output.tools = { next: () => ++count, list: [1, 2] };
