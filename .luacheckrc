std = "lua51"
read_globals = { "ARGV", "KEYS", "redis", "struct" }
