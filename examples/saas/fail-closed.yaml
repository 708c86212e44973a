# policy.yaml for a quota that is billed. A request that cannot be counted against its plan gets 503.
trusted_proxies: [10.0.0.0/8]
jwt: { jwks: http://127.0.0.1:9001/jwks.json, issuer: https://id.example.com, audience: api }
tables:
  apikey: { by: sha256(header.x-api-key), file: keys.csv }
  customer: { by: org, url: http://127.0.0.1:9002/customer, ttl: 30s, on_error: deny }
attributes:
  org: jwt.org | apikey.org             # in the order in which the application tries them
refusal:
  json: { error: { code: quota_exceeded, message: "{message}", retry_in: "{retry_after}" } }
rules:
  - name: per-address
    key: ip
    limits: [200/s]

  - name: anonymous
    match: { org: { not: "*" }, method: { not: OPTIONS } }
    key: ip
    limits: [60/min]

  - name: plan
    match: { org: "*", path: { not: [/usage, /billing/*] } }
    key: org
    limits: [10/min, 1000/month]
    overrides:
      - { match: { customer.plan: pro }, limits: [600/min, 100000/month] }
    limits_from: customer.limits        # a negotiated deal
    month_starts: customer.billing_day
    refund: { status: 5xx }             # nobody pays for our errors
    on_store_error: deny

  - name: export
    match: { path: { route: "/reports/{report}/export" } }
    key: [org, param.report]
    limits: [2/h]
