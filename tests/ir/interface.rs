//! What the text files cannot show: files, error messages, limits, and the parts of the IR that only Rust reaches.

use gridloom::ir::eval::{Datum, Evaluator};
use gridloom::ir::{AttributeData, Constant, Elements, Module, Resource, ScalarType, Storage, Type};
use gridloom::passes::canonicalize;

const VALID: &str = "// größe\nfunc.func @main(%x: i32) -> i32 {\n  return %x : i32\n}\n";

fn error_of(text: &str) -> String {
    Module::parse(text).unwrap_err().to_string()
}

#[test]
fn an_error_gives_the_file_the_line_the_column_and_the_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wrong.mlir");
    std::fs::write(&path, "\u{feff}// größe\r\nfunc.func @\"ü\"(%x: i32) { return %x : f32\r\n}\r\n").unwrap();
    let expected = [
        &format!("{}:2:34: this value has type i32, but is used as f32", path.display()),
        "  |",
        "2 | func.func @\"ü\"(%x: i32) { return %x : f32",
        "  |                                  ^^",
    ];
    assert_eq!(Module::load(&path).unwrap_err().to_string(), expected.join("\n"));
}

#[test]
fn files_as_editors_save_them_give_the_same_module() {
    let folder = tempfile::tempdir().unwrap();
    let load = |bytes: &[u8]| {
        std::fs::write(folder.path().join("x.mlir"), bytes).unwrap();
        Module::load(folder.path().join("x.mlir")).map(|module| module.to_text()).map_err(|error| error.to_string())
    };
    let latin1: Vec<u8> = VALID.chars().map(|character| character as u8).collect();
    for saved in [
        format!("\u{feff}{VALID}").as_bytes(),
        VALID.replace('\n', "\r\n").as_bytes(),
        VALID.trim_end().as_bytes(),
        &latin1,
    ] {
        assert_eq!(load(saved), Ok(Module::parse(VALID).unwrap().to_text()));
    }
    let utf16: Vec<u8> = format!("\u{feff}{VALID}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load(&utf16).unwrap_err().contains("save it as UTF-8"));
    assert!(load(b"ML\xefR\x0d").unwrap_err().contains("bytecode"));
}

#[test]
fn weights_go_to_a_file_beside_the_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.mlir");
    let list = |modulus: usize| format!("{:?}", (0..101).map(|count| count % modulus).collect::<Vec<_>>());
    let text = format!(
        "func.func @main() -> (tensor<101xi32>, tensor<101xi1>, tensor<101xi4>) {{
           %0 = arith.constant dense<{}> : tensor<101xi32>
           %1 = arith.constant dense<{}> : tensor<101xi1>
           %2 = arith.constant dense<{}> : tensor<101xi4>
           return %0, %1, %2 : tensor<101xi32>, tensor<101xi1>, tensor<101xi4>
         }}",
        list(101),
        list(2),
        list(7)
    );
    let module = Module::parse(&text).unwrap();
    module.save(&path).unwrap();
    let (loaded, saved) = (Module::load(&path).unwrap(), std::fs::read_to_string(&path).unwrap());
    assert_eq!(saved.matches("dense_resource").count(), 3);
    assert_eq!(loaded.to_string(), saved);
    for other in [&loaded, &Module::parse(&loaded.to_text()).unwrap(), &Module::parse(&module.to_text()).unwrap()] {
        assert_eq!(Evaluator::new(other).run([]).unwrap(), Evaluator::new(&module).run([]).unwrap());
    }
    std::fs::remove_file(path.with_extension("safetensors")).unwrap();
    assert!(Module::load(&path).unwrap_err().to_string().contains("x.safetensors"));
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth: usize| {
        format!("func.func @main(%c: i1) {{ {} {} return }}", "scf.if %c {".repeat(depth), "}".repeat(depth))
    };
    let mut deepest = Module::parse(&nested(60)).unwrap();
    Evaluator::new(&deepest).call("main", vec![Datum::Scalar(1)]).unwrap();
    canonicalize(&mut deepest);
    assert!(error_of(&nested(100)).contains("regions nest more than 64 deep"));
    let aliases: String = (0..1000).map(|count| format!("#a{} = [#a{count}]\n", count + 1)).collect();
    for text in [
        nested(100_000),
        format!("#a = {}", "[".repeat(100_000)),
        format!("!a = {}", "(".repeat(100_000)),
        format!("#a0 = 1\n{aliases}"),
    ] {
        assert!(error_of(&text).contains("brackets nest more than"));
    }
    let recursion = Module::parse("func.func @main() { call @main() : () -> ()\n return }").unwrap();
    assert!(Evaluator::new(&recursion).run([]).unwrap_err().to_string().contains("nest more than"));
}

#[test]
fn long_chains_need_no_deep_recursion() {
    let link = |count| {
        format!(
            "^b{count}(%a{count}: i32): %s{count} = arith.addi %a{count}, %one : i32 cf.cond_br %t, ^b{}(%s{count} : i32), ^end\n",
            count + 1
        )
    };
    let chain: String = (0..10_000).map(link).collect();
    let start = "%one = arith.constant 1 : i32 %t = arith.constant true cf.br ^b0(%one : i32)";
    let text = format!(
        "func.func @main() -> i32 {{ {start} {chain} ^b10000(%r: i32): return %r : i32 ^end: return %one : i32 }}"
    );
    let mut module = Module::parse(&text).unwrap();
    canonicalize(&mut module);
    assert_eq!(module.all_ops().len(), 3);
    assert!(module.to_text().contains("arith.constant 10001 : i32"));
}

#[test]
fn equal_attributes_are_one_and_renaming_reaches_into_them() {
    let text = "func.func @old() { return {a = [1, [@old, @other]], b = {c = @old::@old}} }
                func.func @main() { call @old() {b = {c = @old::@old}, a = [1, [@old, @other]]} : () -> ()
                                    %0 = func.constant @old : () -> ()
                                    return }";
    let mut module = Module::parse(text).unwrap();
    let dictionaries: Vec<_> = module.all_ops().into_iter().filter_map(|op| module[op].attributes).collect();
    assert_eq!(dictionaries, [dictionaries[0]; 2]);
    assert_ne!(module.intern(AttributeData::String("a".into())), module.intern(AttributeData::String("b".into())));
    module.rename_function("old", "new");
    assert_eq!(
        module.to_text(),
        Module::parse(&text.replace("@old", "@new").replace("::@new", "::@old")).unwrap().to_text()
    );
}

#[test]
fn an_erased_constant_leaves_the_table() {
    let mut module = Module::parse(VALID).unwrap();
    let body = module.body(module.main().unwrap().0);
    let seven = |module: &mut Module| module.constant(body, Type::INDEX, Constant::Scalar(7));
    let first = seven(&mut module);
    assert_eq!(seven(&mut module), first);
    module.erase(module.producer(first).unwrap());
    let second = seven(&mut module);
    assert_ne!(second, first);
    assert_eq!(module[body].first, module.producer(second));
}

#[test]
fn elements_are_packed_and_read_safely() {
    let bools = Elements::from_bits(ScalarType::I1, [2, 5], (0..10).map(|count| count % 2));
    assert_eq!(bools.storage(), &Storage::Dense(vec![0b1010_1010, 0b10].into()));
    let sparse = Elements::sparse(ScalarType::I8, [2, 5], [(&[1, 2][..], 1)]).unwrap();
    let resource = Resource { name: "w".into(), bytes: vec![0, 0, 0, 0, 0, 0, 0, 1, 0, 0].into() };
    let borrowed = Elements::from_resource(ScalarType::I8, [2, 5], resource.clone()).unwrap();
    assert_eq!(borrowed.to_bytes().as_ptr(), resource.bytes.as_ptr());
    for elements in [&bools, &sparse, &borrowed] {
        assert_eq!([elements.get(&[1, 2]), elements.get(&[0, 0])], [Some(1), Some(0)]);
    }
    for elements in [bools, sparse, borrowed, Elements::splat(ScalarType::F32, [2, 5], 0)] {
        assert_eq!(
            [&[2, 0][..], &[0, 5], &[1], &[0, 0, 0], &[usize::MAX, 1]].map(|index| elements.get(index)),
            [None; 5]
        );
    }
}

#[test]
fn narrow_floats_round_to_the_nearest_and_ties_to_even() {
    use ScalarType::*;
    let ranges = [
        (F4E2M1FN, 0.5, 6.0),
        (F8E4M3FN, 2f64.powi(-9), 448.0),
        (F8E4M3FNUZ, 2f64.powi(-10), 240.0),
        (F8E5M2, 2f64.powi(-16), 57344.0),
    ];
    let more = [
        (F8E5M2FNUZ, 2f64.powi(-17), 57344.0),
        (F16, 2f64.powi(-24), 65504.0),
        (BF16, 2f64.powi(-133), 255.0 * 2f64.powi(120)),
    ];
    for (ty, least, largest) in ranges.into_iter().chain(more) {
        let numbers: Vec<_> =
            (0..1 << (ty.bits() - 1)).map(|bits| ty.decode(bits)).take_while(|number| number.is_finite()).collect();
        assert_eq!([numbers[0], numbers[1], numbers[numbers.len() - 1]], [0.0, least, largest], "{ty}");
        for (below, pair) in (0u64..).zip(numbers.windows(2)) {
            let middle = pair[0].midpoint(pair[1]);
            let rounded = [pair[0], middle.next_down(), middle, middle.next_up()].map(|number| ty.encode(number));
            assert_eq!(rounded, [below, below, below.next_multiple_of(2), below + 1], "{ty} near {middle}");
            assert_eq!(ty.decode(ty.encode(-pair[1])), -pair[1]);
        }
    }
    let overflowed = [F4E2M1FN, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0FNU].map(|ty| ty.encode(1e300));
    assert_eq!(overflowed, [0x7, 0x7f, 0x80, 0x7c, 0x80, 0xff]);
    assert_eq!([0.25, 1.0, 1.4, 1.5, 0.0, -1.0].map(|number| F8E8M0FNU.encode(number)), [125, 127, 127, 128, 255, 255]);
}

#[test]
fn the_evaluator_calls_imports() {
    let text = "func.func private @twice(i32) -> i32
                func.func @main(%x: i32) -> i32 {
                  %0 = call @twice(%x) : (i32) -> i32
                  %1 = seq.call_import @twice(%0) : i32
                  return %1 : i32
                }";
    let module = Module::parse(text).unwrap();
    let twice = |arguments: &[Datum]| {
        Ok(arguments.iter().map(|x| if let Datum::Scalar(x) = x { Datum::Scalar(2 * x) } else { x.clone() }).collect())
    };
    assert_eq!(
        Evaluator::new(&module).with_import("twice", twice).call("main", vec![Datum::Scalar(3)]).unwrap(),
        [Datum::Scalar(12)]
    );
    assert!(Evaluator::new(&module).call("main", vec![Datum::Scalar(3)]).unwrap_err().to_string().contains("@twice"));
}

#[test]
fn kernels_run_with_the_chosen_subgroup_size() {
    let text = "gl.executable @k { gl.entry @lanes(%out: memref<8xi32> write) tile [8, 1, 1] workgroup [8, 1, 1] {
                  %i = gl.local_id<x> : index
                  %x = arith.index_cast %i : index to i32
                  %sum = gl.subgroup_reduce<add>(%x) : i32
                  memref.store %sum, %out[%i] : memref<8xi32> } }
                func.func @main() -> memref<8xi32> {
                  %out = memref.alloc() : memref<8xi32>
                  seq.static_dispatch @k::@lanes[8, 1, 1](%out)
                  return %out : memref<8xi32> }";
    let module = Module::parse(text).unwrap();
    for (lanes, sums) in [(4, [6, 6, 6, 6, 22, 22, 22, 22]), (32, [28; 8])] {
        assert_eq!(
            Evaluator::new(&module).with_subgroup_size(lanes).run([]).unwrap()[0].as_slice::<i32>().unwrap(),
            sums
        );
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_opt_command_transforms_and_reports() {
    let folder = tempfile::tempdir().unwrap();
    let opt = |text: &str, passes: &str| {
        std::fs::write(folder.path().join("x.mlir"), text).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_gridloom"));
        let output = command.current_dir(&folder).args(["opt", "x.mlir", "--passes", passes]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let text = "func.func @main(%x: i32) -> i32 { %0 = arith.andi %x, %x : i32 return %0 : i32 }";
    assert_eq!(opt(text, "canonicalize,cse"), (0, Module::parse(VALID).unwrap().to_text()));
    let (status, message) = opt(&text.replace("andi", "addf"), "cse");
    assert!(status == 1 && message.starts_with("error: x.mlir:1:40: arith.addf: it takes floats"), "{message}");
    assert_eq!(opt(text, "unknown").0, 2);

    // Weights in a file beside the text stay there.
    let weights = gridloom::Tensor::new([2], [1f32, 2.0]).unwrap();
    gridloom::write_tensors(folder.path().join("x.safetensors"), [("w", &weights)]).unwrap();
    let text = "func.func @main() -> tensor<2xf32> { %0 = arith.constant dense_resource<w> : tensor<2xf32> \
                return %0 : tensor<2xf32> }";
    let (status, printed) = opt(text, "cse");
    assert!(status == 0 && printed.contains("dense_resource<w>") && !printed.contains("{-#"), "{printed}");
}
