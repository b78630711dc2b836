# whylock-static: the same objects, linked with every library. scripts/build-static builds it.
add_executable(whylock-static EXCLUDE_FROM_ALL src/cli/main.c packaging/static.c
               $<TARGET_OBJECTS:whylock_core>)
foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
  set_property(TARGET whylock-static PROPERTY ${property} $<TARGET_PROPERTY:whylock_core,${property}>)
endforeach()
list(JOIN DEPS_STATIC_LIBRARIES "," group)
string(REPLACE "," ",-l" group "-l${group}")
target_link_libraries(whylock-static PRIVATE -static -Wl,--wrap=dlopen,-Map=whylock-static.map
                      -Wl,--start-group,${group},-liberty,-lpfm,-lm,--end-group)
