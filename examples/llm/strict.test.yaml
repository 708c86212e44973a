- name: an unknown key is refused
  steps:
    - { request: { header.authorization: Bearer invented }, expect: { allowed: false, rule: unknown-key } }
    - { request: { header.authorization: Bearer demo-key-research }, expect: allowed }

- name: a call must be able to pay for the most that it asks for
  steps:
    - { request: { apikey.team: research }, response: { status: 200, llm.output: 33_300_000 } }
    - { after: 1d, request: { apikey.team: research, llm.max_output: 64_000 }, expect: { outcome: limited, rule: spend } }
    - { request: { apikey.team: research, llm.max_output: 4_000 }, expect: allowed }
