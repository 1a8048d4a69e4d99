// biome-ignore-all lint/correctness/noUndeclaredVariables: Maestro provides the globals
output.greeting = `Hello ${WHO}`;
console.log(output.greeting);
