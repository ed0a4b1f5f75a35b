//! Our check of Metal and DirectX, which these tests cannot run on: naga must translate each kernel for them.

use gridloom::lower_to_wgsl::Shader;
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

fn validate(module: &naga::Module, capabilities: Capabilities) -> Result<ModuleInfo, String> {
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(|error| format!("{error:?}"))
}

/// Translates `shader` for each back end that has what it needs, and parses its WGSL again.
pub fn check_translations(shader: &Shader) {
    let (module, name) = (&shader.module, &shader.name);
    let text = shader.wgsl().unwrap();
    let parsed = naga::front::wgsl::parse_str(&text);
    let parsed = parsed.unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&text)));
    validate(&parsed, Capabilities::all()).unwrap_or_else(|error| panic!("{name}: {error}\n{text}"));

    let options = spv::Options { lang_version: (1, 3), ..spv::Options::default() };
    spv::write_vec(module, &shader.info, &options, None).unwrap_or_else(|error| panic!("{name} as SPIR-V: {error}"));

    if let Ok(info) = validate(module, msl::supported_capabilities()) {
        let options = msl::Options { lang_version: (2, 4), ..msl::Options::default() };
        let written = msl::write_string(module, &info, &options, &msl::PipelineOptions::default());
        let (_, translation) = written.unwrap_or_else(|error| panic!("{name} as MSL: {error}"));
        assert!(translation.entry_point_names.iter().all(Result::is_ok), "{name} has no entry point in MSL");
    } else {
        assert!(text.contains("f64"), "Metal lacks something other than f64 that {name} needs");
    }

    // A DirectX device never has cooperative matrices.
    if text.contains("coopMultiplyAdd") {
        return;
    }
    let info = validate(module, hlsl::supported_capabilities()).unwrap_or_else(|error| panic!("{name}: {error}"));
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..hlsl::Options::default() };
    let (mut output, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let written = hlsl::Writer::new(&mut output, &options, &pipeline).write(module, &info, None);
    let reflection = written.unwrap_or_else(|error| panic!("{name} as HLSL: {error}"));
    assert!(reflection.entry_point_names.iter().all(Result::is_ok), "{name} has no entry point in HLSL");
}
