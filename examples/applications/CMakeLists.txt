foreach(name jacobi particles monte_carlo)
  cumpi_add_kernel_example(${name} ${name}.cu RUNS 3 2:gpus=1)
endforeach()
