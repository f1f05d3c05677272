packages:
  - local: vendor/pantry
