# The policy of the node that wrote fleet-1.json and fleet-1.roster. It is never edited.
rules:
  - { name: plan, key: org, limits: [{ rate: 10/d, algorithm: sliding_log }] }
  - { name: trial, key: team, limits: [1/d], shadow: true }
