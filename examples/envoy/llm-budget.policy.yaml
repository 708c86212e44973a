# The policy for llm-budget.yaml.
rules:
  - name: calls
    match: { counts: calls }
    key: team
    limits: [600/min]

  - name: tokens
    match: { counts: tokens }
    key: team
    unit: tokens
    limits: [1000000/d]
    # Tokens are reported once they are spent, so they must count even when they do not fit.
    count_denied: true
