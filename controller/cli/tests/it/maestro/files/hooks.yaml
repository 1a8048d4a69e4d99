url: ${BASE}/shop.html
onFlowStart:
  - evalScript: ${output.order += ' start'}
onFlowComplete:
  - evalScript: ${output.order += ' complete'}
---
- evalScript: ${output.order += ' body'}
