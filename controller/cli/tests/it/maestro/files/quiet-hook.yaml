url: ${BASE}/shop.html
onFlowStart:
  - assertTrue: ${true}
---
- evalScript: ${output.ran = true}
