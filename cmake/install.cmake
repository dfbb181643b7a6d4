include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/edgewise)
install(TARGETS edgewise EXPORT edgewise-targets)
install(DIRECTORY include/edgewise DESTINATION include)
install(EXPORT edgewise-targets NAMESPACE edgewise:: DESTINATION ${config_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/edgewise-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/edgewise-config.cmake ${PROJECT_BINARY_DIR}/edgewise-config-version.cmake
  DESTINATION ${config_dir})
