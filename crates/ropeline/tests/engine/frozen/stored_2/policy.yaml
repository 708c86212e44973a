# The policy under which the fixtures beside it were written. It is never edited.
rules:
  - { name: slots, key: slots, limits: [{ concurrent: 5, lease: 30min }] }
  - { name: lockout, key: lockout, limits: [1/s], lockout: { after: refusal, for: 10min, factor: 3 } }
  - { name: pause, key: pause, limits: [10/h], pause: { max: 1h } }

  - { name: day, key: day, limits: [{ rate: 10/d, algorithm: fixed_window }], timezone: America/New_York }
  - { name: week, key: week, limits: [10/week] }
  - { name: year, key: year, limits: [10/year] }
  - { name: month, key: month, limits: [10/month], month_starts: first }
  - { name: tokyo-week, key: tokyo_week, limits: [10/week], timezone: Asia/Tokyo }
  - { name: tokyo-year, key: tokyo_year, limits: [10/year], timezone: Asia/Tokyo }
  - { name: tokyo-month, key: tokyo_month, limits: [10/month], timezone: Asia/Tokyo, month_starts: first }

  - name: tokens
    key: call
    unit: tokens
    cost: 2 * llm.input + 3 * llm.output + response.header.x-extra + 5
    reserve: 100
    timezone: Asia/Tokyo
    month_starts: first
    on_store_error: deny
    limits:
      - { rate: 1/h, burst: 1000 }
      - { rate: 1/2h, algorithm: leaky_bucket, queue: 1000 }
      - { rate: 1000/3h, algorithm: fixed_window }
      - { rate: 1000/4h, algorithm: sliding_log }
      - { rate: 1000/6h, algorithm: sliding_counter }
      - 1000/month
      - { concurrent: 2, lease: 30min }
  - { name: bytes, key: call, unit: bytes, limits: [1000/week, 2000/year], on_store_error: allow }
  - name: synced
    key: call
    unit: bytes
    limits: [{ rate: 50/h, algorithm: fixed_window }]
    count_denied: true
    sync: { every: 250ms, drift: 1% }

  - name: login
    key: login
    limits: [{ rate: 1/h, algorithm: sliding_log }]
    refund: { status: 2xx, header.x-result: [{ regex: ^ok }, { not: "*" }] }
    lockout: { after: failure, for: 15min }
  - { name: vendor, key: vendor, limits: [10/h], pause: { status: 503, default: 7s, max: 1min } }

  - { name: log, key: log, limits: [{ rate: 5000/h, algorithm: sliding_log }] }
