// Scrolls a picture of bytes up by some rows, in place, and paints the rows that this frees white. There is no kernel:
// it is one overlapping copy and one fill, over ranges that need not be aligned.
//
//   gridloom run examples/programs/scroll.mlir --input 'picture=[[1, 2, 3], [4, 5, 6], [7, 8, 9]]' --input by=1

func.func @main(%picture: memref<?x?xi8> {gl.name = "picture", gl.unsigned}, %by: index {gl.name = "by"})
    -> (memref<?x?xi8> {gl.name = "scrolled", gl.unsigned}) {
  %c0 = arith.constant 0 : index
  %white = arith.constant 255 : i8
  %height, %width = seq.shape(%picture) : index, index
  %kept = arith.subi %height, %by : index

  // A range takes the shape, the index where a block starts, and the block's lengths.
  %from, %length = seq.compute_range<element_bytes = 1>(%height, %width, %by, %c0, %kept, %width) : index, index
  seq.dynamic_copy(%picture, %from, %picture, %c0, %length)

  %freed, %rest = seq.compute_range<element_bytes = 1>(%height, %width, %kept, %c0, %by, %width) : index, index
  seq.dynamic_fill(%picture, %white, %freed, %rest)
  return %picture : memref<?x?xi8>
}
