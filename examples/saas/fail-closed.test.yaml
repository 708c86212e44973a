# A test's store cannot fail. docs/guides/saas-plans.md tries this policy on a gateway whose Redis is down.
- name: the plan counts as usual while the store is up
  steps:
    - { request: &acme { ip: 192.0.2.1, path: /things, jwt.org: acme }, times: 10, expect: allowed }
    - { request: *acme, expect: { outcome: limited, rule: plan } }
