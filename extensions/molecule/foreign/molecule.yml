---
scenario:
  name: foreign
