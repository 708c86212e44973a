# Every field that the second release added, but `secret_env`, which cannot stand beside `jwks` and is in
# the binary's policy-2-secret.yaml. Later releases must read it alike, so it is never edited.
refusal: { status: 402, headers: { X-Rule: "{rule}" }, json: { error: ["{reason}", "{limit}", null] } }
max_body: 64KiB
attributes: { org: jwt.org | apikey.org | team }
caller_attributes: [team, weight]
ignore_warnings:
  [invented_key, respellable_key, not_from_http, misspelt_attribute, misspelt_condition, capitals_never_match,
   head_escapes, hidden_override, two_queues, cost_never_fits, cost_can_be_zero, unit_without_cost,
   no_llm_refusal, refusal_header_ignored, unknown_placeholder, claim_without_jwt, any_issuer, any_audience,
   unused_jwt, unused_table, unused_attribute, no_rules, trusts_every_proxy, unseen_body, unseen_response,
   envoy_timeout, max_body_over_share]
jwt: { jwks: keys.json, issuer: "https://id.test", audience: [api, other], from: cookie.session, leeway: 5s }
tables:
  apikey: { by: sha256(bearer(header.authorization)), file: policy-2.csv }
  customer: { by: org, url: "http://billing.example/", token_env: CARGO_PKG_NAME, ttl: 30s, timeout: 1min, on_error: deny }

rules:
  - name: plan
    match: { path: /plan }
    key: org
    limits: [1000/month]
    limits_from: customer.limits
    timezone: Asia/Shanghai
    month_starts: customer.day
    overrides: [{ match: { team: red }, limits: [7/month], cost: 2 * weight + 1, until: 2026-01-01T13:00:00Z }]

  - name: files
    match: { path: { route: "/orgs/{name}/files/{*rest}" } }
    key: param.name
    limits: [1/week]
    refusal: problem

  - name: report
    match: { path: /report }
    key: []
    limits: [1/year]
    refusal: { text: "{remaining} of {limit} left" }

  - name: login
    match: { path: /login }
    key: lower(body.user.name)
    limits: [{ rate: 1/min, algorithm: sliding_log }]
    refund: { status: [2xx, 500], header.x-result: { not: denied } }
    lockout: { after: failure, for: 15min, factor: 2, max: 40min, forget: 12h }

  - name: search
    match: { path: /search }
    key: []
    limits: [1/s]
    lockout: { after: refusal, for: 3min }

  - name: chat
    match: { path: /chat }
    key: []
    unit: tokens
    cost: 0.5 * llm.input - 0.25 * llm.cached + 3 * llm.output + response.bytes + response.header.x-extra
    reserve: llm.input + llm.max_output
    limits: [1000/month, { concurrent: 1, lease: 10s }]
    refusal: llm

  - name: vendor
    match: { path: /vendor }
    key: []
    limits: [100/s]
    pause: { status: [429, 503], default: 7s, max: 2min }
    wait: 30s

  - name: partner
    match: { path: /partner }
    key: []
    limits: [100/s]
    pause: true
