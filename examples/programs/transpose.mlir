// A hand-written kernel: transposes a matrix of any size through 16x16 tiles in workgroup memory, so that neighbouring
// invocations both read and write neighbouring elements.
//
//   gridloom run examples/programs/transpose.mlir --input 'matrix=[[1, 2, 3], [4, 5, 6]]'

gl.executable @kernels {
  gl.entry @transpose(%in: memref<?x?xf32> read, %out: memref<?x?xf32> write) tile [16, 16, 1] workgroup [16, 16, 1] {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %rows = memref.dim %in, %c0 : memref<?x?xf32>
    %columns = memref.dim %in, %c1 : memref<?x?xf32>
    // The spare column keeps a column's elements in different banks.
    %tile = memref.alloca() : memref<16x17xf32, 3>

    %x = gl.local_id<x> : index
    %y = gl.local_id<y> : index
    %tile_x = gl.workgroup_id<x> : index
    %tile_y = gl.workgroup_id<y> : index
    %left = arith.muli %tile_x, %c16 : index
    %top = arith.muli %tile_y, %c16 : index

    %row = arith.addi %top, %y : index
    %column = arith.addi %left, %x : index
    %has_row = arith.cmpi ult, %row, %rows : index
    %has_column = arith.cmpi ult, %column, %columns : index
    %reads = arith.andi %has_row, %has_column : i1
    scf.if %reads {
      %value = memref.load %in[%row, %column] : memref<?x?xf32>
      memref.store %value, %tile[%y, %x] : memref<16x17xf32, 3>
    }

    gl.barrier

    %new_row = arith.addi %left, %y : index
    %new_column = arith.addi %top, %x : index
    %has_new_row = arith.cmpi ult, %new_row, %columns : index
    %has_new_column = arith.cmpi ult, %new_column, %rows : index
    %writes = arith.andi %has_new_row, %has_new_column : i1
    scf.if %writes {
      %value = memref.load %tile[%x, %y] : memref<16x17xf32, 3>
      memref.store %value, %out[%new_row, %new_column] : memref<?x?xf32>
    }
  }
}

func.func @main(%matrix: memref<?x?xf32> {gl.name = "matrix"}) -> (memref<?x?xf32> {gl.name = "transposed"}) {
  %c1 = arith.constant 1 : index
  %rows, %columns = seq.shape(%matrix) : index, index
  %transposed = memref.alloc(%columns, %rows) : memref<?x?xf32>
  // The workload counts elements. The entry point's tile turns it into a grid.
  seq.dynamic_dispatch @kernels::@transpose[%columns, %rows, %c1](%matrix, %transposed)
  return %transposed : memref<?x?xf32>
}
