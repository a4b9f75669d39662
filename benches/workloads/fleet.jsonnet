// Generates the deployment files of a fleet of services, from templates with overrides.

local Service = {
  local service = self,
  name:: error 'a service needs a name',
  stage:: 'test',
  number:: 0,
  settings:: { ['option_%d' % i]: (service.number * 31 + i) % 97 for i in std.range(1, 6) },
  kind: 'Deployment',
  metadata: {
    name: '%s-%s' % [service.name, service.stage],
    labels: { app: service.name, stage: service.stage },
    checksum: std.md5(std.toString(service.settings)),
  },
  spec: {
    replicas: 1,
    selector: service.metadata.labels,
    image: 'images.example/%s:%d.%02d' % [service.name, 1 + service.number % 4, service.number],
    environment: [
      { name: std.asciiUpper(key), value: std.toString(service.settings[key]) }
      for key in std.objectFields(service.settings)
    ],
    ports: std.set([8000 + service.number * i % 13 for i in std.range(1, 5)]),
  },
};

local stages = {
  test: { settings+:: { verbose: true } },
  canary: { metadata+: { labels+: { track: 'canary' } } },
  production: { spec+: { replicas: super.replicas * 8, limits: { memory: '2Gi', cpu: 4 } } },
};

{
  ['%s/service-%d.yaml' % [stage, number]]: std.manifestYamlDoc(
    Service { name:: 'service-%d' % number, stage:: stage, number:: number } + stages[stage]
  )
  for stage in std.objectFields(stages)
  for number in std.range(1, 2)
}
