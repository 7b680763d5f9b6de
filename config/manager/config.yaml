defaults: {}
profiles: {}
