url: ${BASE}/shop.html
---
- evalScript: ${output.tries = (output.tries || 0) + 1}
- assertTrue: ${output.tries == 2}
