version: v2
lint:
  use: [BASIC]
  # Enum values are spelled as users see them in flags, TOML and JSON, so nothing translates them.
  except: [ENUM_VALUE_UPPER_SNAKE_CASE]
breaking:
  # Names count too, because the events' JSON has them.
  # A field that nothing stores may go, once its number and name are reserved.
  use: [PACKAGE, FIELD_NO_DELETE_UNLESS_NAME_RESERVED, FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED]
  ignore_only:
    FIELD_NO_DELETE: [qi/v1/executor.proto, qi/v1/types.proto]
    RPC_NO_DELETE: [qi/v1/executor.proto]
    PACKAGE_MESSAGE_NO_DELETE: [qi/v1/executor.proto]
