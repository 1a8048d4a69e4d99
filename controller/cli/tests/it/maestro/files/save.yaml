url: ${BASE}/shop.html
---
- tapOn: Save
- assertVisible: Saved
