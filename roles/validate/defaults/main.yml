---
oneks_show_plan: true
