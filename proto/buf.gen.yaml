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
inputs:
  - directory: .
    # A library has the health service's code. Its .proto file is here only for reflection to describe.
    exclude_paths: [grpc]
