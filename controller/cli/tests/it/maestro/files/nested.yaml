url: ${BASE}/shop.html
---
- runFlow: save.yaml
