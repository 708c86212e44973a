# Tests of policy.yaml. The customer's deal stands in for a plan, to keep the numbers small.
- name: an upgrade keeps what the month has used
  steps:
    - { request: &small { ip: 192.0.2.1, path: /things, jwt.org: acme, customer.limits: 3/month }, times: 3 }
    - { after: 10d, request: *small, expect: limited }
    - { request: &large { <<: *small, customer.limits: 8/month }, expect: { allowed: true, remaining: 4 } }

- name: a downgrade below the usage refuses until the next month
  steps:
    - { request: *large, times: 5, expect: allowed }
    - { after: 30d, request: *small, expect: limited }
    - { after: 1d, request: *small, expect: allowed }

- name: a new billing day starts the month from zero
  steps:
    - { request: *small, times: 3 }
    - { after: 10d, request: *small, expect: limited }
    - { request: { <<: *small, customer.billing_day: 11 }, expect: { allowed: true, remaining: 2 } }
