# A default block, aliases, quotes and rates in other words.
dynamic:
  threshold: {cpu: 85.5, memory: 70}
rules:
  - resource: "a \"b\"\n"
    limit: &shared
      user: ['20 / Minute', 500/小时]
  - {resource: '*', limit: *shared, dynamic: {enabled: no}}
