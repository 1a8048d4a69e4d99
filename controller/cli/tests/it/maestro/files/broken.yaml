appId: com.example.shop
---
- tapOn: Save
- fly
