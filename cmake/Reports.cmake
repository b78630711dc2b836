# Generates the encoder of render/pprof/pprof.c.
find_program(PROTOC_C protoc-c REQUIRED)
set(pprof_proto ${PROJECT_SOURCE_DIR}/src/render/pprof/pprof.proto)
set(pprof_encoder ${CMAKE_BINARY_DIR}/generated/pprof.pb-c.c
                  ${CMAKE_BINARY_DIR}/generated/pprof.pb-c.h)
add_custom_command(OUTPUT ${pprof_encoder}
  COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/src/render/pprof
          --c_out=${CMAKE_BINARY_DIR}/generated ${pprof_proto}
  DEPENDS ${pprof_proto})
target_sources(whylock_core PRIVATE ${pprof_encoder})
