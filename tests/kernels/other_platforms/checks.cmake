# Given as CMAKE_PROJECT_INCLUDE, this adds the target `checks`: check_gemm.cpp for each instruction set.
set(CHECK_SOURCE ${CMAKE_CURRENT_LIST_DIR}/check_gemm.cpp)

function(add_checks)
  add_custom_target(checks)
  foreach(isa ${ENGINE_ISAS})
    add_executable(check_${isa} ${CHECK_SOURCE} csrc/train/arena.cpp csrc/train/gemm.cpp)
    compile_for_isa(check_${isa} ${isa})
    target_link_libraries(check_${isa} PRIVATE platform Threads::Threads)
    add_dependencies(checks check_${isa})
  endforeach()
endfunction()

cmake_language(DEFER CALL add_checks)
