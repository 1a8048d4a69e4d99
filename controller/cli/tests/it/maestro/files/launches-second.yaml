url: ${BASE}/second.html
---
- launchApp
