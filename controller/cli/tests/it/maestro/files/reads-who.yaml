url: ${BASE}/shop.html
---
- evalScript: ${output.who = WHO}
