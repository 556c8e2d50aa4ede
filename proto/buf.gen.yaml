version: v2
clean: true
plugins:
  - local: [node, ../node_modules/ts-proto/protoc-gen-ts_proto]
    out: gen
    strategy: all
    opt:
      - env=node
      - importSuffix=.ts
      - oneof=unions-value
      - stringEnums=true
      - enumsAsLiterals=true
      - unrecognizedEnum=false
      - useSnakeTypeName=false
      - useExactTypes=false
      - outputJsonMethods=false
      - exportCommonSymbols=false
      - outputServices=nice-grpc
      - outputServices=generic-definitions
