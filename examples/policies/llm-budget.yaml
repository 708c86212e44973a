# Token budgets for teams, asked through /v1/check and settled through /v1/adjust.
rules:
  - name: calls
    key: team
    limits: [600/min]

  - name: tokens
    key: team
    unit: tokens
    limits: [90000/min, 50000000/month]
    overrides:
      - { match: { plan: enterprise }, limits: [900000/min] }
