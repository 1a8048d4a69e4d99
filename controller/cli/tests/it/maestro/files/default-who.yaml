url: ${BASE}/shop.html
env:
  WHO: ${WHO || 'nobody'}
---
- evalScript: ${output.who = WHO}
