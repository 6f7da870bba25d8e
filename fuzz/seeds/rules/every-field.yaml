rules:
  - resource: /all
    limit:
      user:
        - 1000/minute
        - {rate: 900/minute, algorithm: tokenbucket, capacity: 1600}
        - {rate: 900/minute, algorithm: throttle}
        - {rate: 900/minute, algorithm: slidingcounter}
        - {rate: 9000/month, tz: Europe/Berlin}
      ip: {rate: 900/minute, algorithm: leakybucket, capacity: 500}
    tiers:
      pro: {user: [100/minute, {rate: 9000/hour, algorithm: fixedwindow, align: true}]}
      staff: {user: unlimited}
    dynamic: {enabled: true, strategy: load_based, window: 10s, floor: 0.2, threshold: {cpu: 85}}
  - resource: /a*
    shadow: true
    limit:
      user: {rate: 40/minute, penalty: 1m}
  - resource: /login
    limit:
      user: {rate: 5/15m, penalty: 30m}
