url: ${BASE}/shop.html
---
- assertTrue: ${1 > 2}
