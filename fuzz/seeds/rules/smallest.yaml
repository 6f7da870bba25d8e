rules: [{resource: a, limit: {user: 1/s}}]
