// Every op that is not a scalar one. docs/ir-reference.md takes its examples from here.

func.func @control(%n: index, %flag: i1) -> index {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  cf.assert %flag, "the flag must be set"
  %called = func.call @control(%n, %flag) : (index, i1) -> index
  %callee = func.constant @control : (index, i1) -> index
  %again = func.call_indirect %callee(%called, %flag) : (index, i1) -> index
  %sum = scf.for %i = %zero to %n step %one iter_args(%total = %again) -> index {
    %next = arith.addi %total, %i : index
    scf.yield %next : index
  }
  %chosen = scf.if %flag -> index {
    scf.yield %sum : index
  } else {
    scf.yield %n : index
  }
  %last = scf.while (%x = %chosen) : (index) -> index {
    scf.condition(%flag) %x : index
  } do {
  ^bb0(%y: index):
    scf.yield %y : index
  }
  cf.cond_br %flag, ^side, ^join(%last : index)
^side:
  cf.br ^join(%n : index)
^join(%result: index):
  return %result : index
}

// -----

!rows = tensor<?x4xf32, #gl.sizes<s0>>

func.func @tensors(%x: !rows, %w: tensor<4x8xf32>, %image: tensor<1x3x8x8xf32>, %fill: tensor<f32>, %i: index) {
  %one = arith.constant 1 : index
  %filter = arith.constant dense<0.5> : tensor<2x3x3x3xf32>
  %size = gl.size<s0 * 4> : index
  gl.require<s0 <= 512, "the sequence is too long">
  gl.bind<z1>(%i)
  %dim = tensor.dim %x, %i : !rows
  %element = tensor.extract %w[%i, %one] : tensor<4x8xf32>
  %cast = tensor.cast %w : tensor<4x8xf32> to tensor<?x8xf32>
  %padded = gl.view<(d0, d1) -> (d1, d0 - 1) where d0 - 1 in [0, 8)>(%w, %fill) : tensor<10x4xf32>
  %diagonal = gl.generate(%w) : tensor<4xf32> {
  ^bb0(%d: index, %source: tensor<4x8xf32>):
    %value = tensor.extract %source[%d, %d] : tensor<4x8xf32>
    gl.yield(%value)
  }
  %joined = gl.concat<axis = 0>(%x, %padded) : tensor<?x4xf32, #gl.sizes<s0 + 10>>
  %longer = gl.append(%padded, %diagonal) : tensor<11x4xf32>
  %sums = gl.reduce<axes = [1], identities = [0.0]>(%w) : tensor<4x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    gl.yield(%sum)
  }
  %running = gl.scan<axes = [1], identities = [0.0]>(%w) : tensor<4x8xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    gl.yield(%sum)
  }
  %keys = arith.constant dense<[5, 0, 2]> : tensor<3xi32>
  %order = gl.sort(%keys) : tensor<3xi32>
  %inverse = gl.scatter<6>(%keys) : tensor<6xi32>
  %product = gl.contract<lhs = [0, 2], rhs = [2, 1]>(%x, %w) : tensor<?x8xf32, #gl.sizes<s0>>
  %features = gl.convolve<strides = [2, 2], dilations = [1, 1], groups = 1>(%image, %filter) : tensor<1x2x3x3xf32>
  %mixed = gl.transform<axes = [3], matrix = [[1.0, 0.0, -1.0], [0.5, 0.5, 0.5]]>(%filter) : tensor<2x3x3x2xf32>
  %attended = gl.attention<unweighted = zeros>(%filter, %filter, %mixed, %filter) : tensor<2x3x3x2xf32> {
  ^bb0(%dot: f32, %mask: f32):
    %score = arith.addf %dot, %mask : f32
    gl.yield(%score)
  }
  %once = gl.precompute(%filter) : tensor<2x3x3x3xf32>
  %fused = gl.dispatch_region[%size, %one, %one](%x) : !rows {
  ^bb0(%input: !rows):
    %output = math.exp %input : !rows
    gl.yield(%output)
  }
  return
}

// -----

gl.executable @library {
  gl.entry @kernel(%in: memref<?xf32> read, %out: memref<?xf32> write, %scale: f32) tile [256, 1, 1] workgroup [64, 1, 1] {
    %tile = memref.alloca() : memref<64xf32, 3>
    %counts = memref.alloca() : memref<64xi32, 3>
    %group = gl.workgroup_id<x> : index
    %local = gl.local_id<x> : index
    gl.barrier
    %lanes = gl.subgroup_size : index
    %subgroups = gl.subgroup_count : index
    %subgroup = gl.subgroup_id : index
    %lane = gl.lane_id : index
    %run = vector.load %in[%local] {alignment = 16} : memref<?xf32>, vector<4xf32>
    %first = vector.extract %run[0] : f32 from vector<4xf32>
    %sum = gl.subgroup_reduce<add>(%first) : f32
    %pair = vector.from_elements %sum, %scale : vector<2xf32>
    %lhs = gl.matrix_load<row_stride = 8>(%tile, %group) : !gl.lhs_matrix<8x8xf32>
    %rhs = gl.matrix_load<column_stride = 8>(%tile, %group) : !gl.rhs_matrix<8x8xf32>
    %sums = gl.matrix_load<row_stride = 8>(%tile, %group) : !gl.sum_matrix<8x8xf32>
    %more = gl.matrix_multiply_add(%lhs, %rhs, %sums) : !gl.sum_matrix<8x8xf32>
    gl.matrix_store<row_stride = 8>(%more, %tile, %group)
    %count = arith.constant 1 : i32
    gl.atomic_max(%count, %counts, %local)
    vector.store %pair, %out[%local] : memref<?xf32>, vector<2xf32>
  }
}

func.func @buffers(%n: index, %i: index, %scale: f32, %x: tensor<64xf32>, %host: memref<64xf32, 1>, %tag: memref<1xi32, 1>) {
  %one = arith.constant 1 : index
  %y = gl.dispatch @library::@kernel[%n, %one, %one](%x, %scale) : tensor<64xf32>
  %values = arith.constant dense<1.0> : tensor<64xf32>
  %weights = seq.constant(%values) : memref<64xf32>
  %buffer = memref.alloc(%n) : memref<?xf32>
  %dim = memref.dim %buffer, %i : memref<?xf32>
  %element = memref.load %host[%i] : memref<64xf32, 1>
  memref.store %element, %host[%n] : memref<64xf32, 1>
  %cast = memref.cast %weights : memref<64xf32> to memref<?xf32>
  memref.dma_start %host[%i], %buffer[%i], %n, %tag[%i] : memref<64xf32, 1>, memref<?xf32>, memref<1xi32, 1>
  memref.dma_wait %tag[%i], %n : memref<1xi32, 1>
  seq.dynamic_dispatch @library::@kernel[%n, %one, %one](%weights, %buffer, %scale)
  seq.static_dispatch @library::@kernel[64, 1, 1](%weights, %buffer, %scale)
  %answer = seq.call_import @ask(%element) : i1
  %size = seq.shape(%buffer) : index
  %length = seq.length(%buffer) : index
  %offset = seq.compute_offset<element_bytes = 4>(%n, %i) : index
  %start, %bytes = seq.compute_range<element_bytes = 4>(%n, %i, %one) : index, index
  seq.dynamic_copy(%weights, %offset, %buffer, %start, %bytes)
  seq.static_copy<from = 0, to = 16, length = 32>(%weights, %buffer)
  seq.dynamic_fill(%buffer, %scale, %start, %bytes)
  seq.static_fill<f32 1.5, offset = 4, length = 8>(%buffer)
  %longer = seq.append(%buffer, %weights) : memref<?xf32>
  memref.dealloc %longer : memref<?xf32>
  return
}
