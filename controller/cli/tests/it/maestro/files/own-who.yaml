url: ${BASE}/shop.html
env:
  WHO: sub-flow
---
- evalScript: ${output.who = WHO}
