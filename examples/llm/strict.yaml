# policy.yaml with two additions. Unknown keys get 401, and a call must be able to pay for its `max_tokens`.
attributes:
  token: bearer(header.authorization) | header.x-api-key
tables:
  apikey: { by: sha256(token), file: keys.csv }
refusal: llm
rules:
  - name: unknown-key
    match: { apikey.team: { not: "*" } }
    key: []
    limits: [0/s]
    refusal: { status: 401, json: { error: { message: This API key is not known. } } }

  - name: tokens
    key: apikey.team
    unit: tokens
    cost: llm.input + llm.output
    limits: [90000/min]
    wait: 30s

  - name: in-flight
    key: apikey.team
    limits: [{ concurrent: 4 }]
    wait: 30s

  - name: spend
    key: apikey.team
    unit: microdollars
    cost: 3 * llm.input - 2.7 * llm.cached + 15 * llm.output
    reserve: 3 * llm.input + 15 * llm.max_output
    overrides:
      - { match: { body.model: small }, cost: 0.15 * llm.input + 0.6 * llm.output }
    limits: [500000000/month]
