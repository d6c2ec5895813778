# For find_package(XRT). The stand-in for the host's compiler knows where the files are.
if(NOT TARGET XRT::xrt_coreutil)
  add_library(XRT::xrt_coreutil INTERFACE IMPORTED)
  set_target_properties(XRT::xrt_coreutil PROPERTIES INTERFACE_LINK_LIBRARIES xrt_coreutil)
endif()
