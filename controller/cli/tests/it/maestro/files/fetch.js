// biome-ignore-all lint/correctness/noUndeclaredVariables: Maestro provides the globals
const response = http.get(`${BASE}/pages-own-file.json`, { headers: { Accept: 'application/json' } });
output.ok = response.ok;
output.status = response.status;
output.type = response.headers['content-type'];
output.data = json(response.body);
