//! Compute pipelines.

use wgpu::{BufferBindingType, ShaderRuntimeChecks};

use super::Device;
use crate::Result;

/// A compiled shader, and the layout of its group 0.
#[derive(Clone)]
pub struct Pipeline {
    pub(super) raw: wgpu::ComputePipeline,
    pub(super) layout: wgpu::BindGroupLayout,
}

impl Device {
    /// Compiles the one entry point of `source`, which writes those of its storage buffers that `written` says. A
    /// uniform buffer of parameters comes after them.
    ///
    /// A `trusted` shader ends its loops, guards its divisions, and writes workgroup memory before it reads it. One
    /// that is `in_bounds` also keeps every access within its array.
    pub fn pipeline(
        &self,
        name: &str,
        source: wgpu::ShaderSource<'_>,
        written: &[bool],
        trusted: bool,
        in_bounds: bool,
    ) -> Result<Pipeline> {
        let label = Some(name);
        let kinds = written.iter().map(|written| BufferBindingType::Storage { read_only: !written });
        let buffer = |ty| wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let bindings = kinds.chain([BufferBindingType::Uniform]).map(buffer);
        let checks = ShaderRuntimeChecks {
            bounds_checks: !in_bounds,
            force_loop_bounding: !trusted,
            int_div_checks: !trusted,
            ..ShaderRuntimeChecks::checked()
        };
        self.scoped(&format!("compile the kernel {name}"), || {
            let descriptor = wgpu::ShaderModuleDescriptor { label, source };
            // SAFETY: a check is dropped only for a shader that ends its loops, never divides by zero, or stays in
            // bounds, which is what wgpu asks. Schedules clamp each index that they cannot prove in range, and the
            // tests run their kernels in an evaluator that reports any other.
            let module = unsafe { self.raw.create_shader_module_trusted(descriptor, checks) };
            self.link(name, &module, bindings, !trusted)
        })
    }

    /// The pipeline of the one entry point of `module`, whose group 0 holds `bindings`.
    pub(super) fn link(
        &self,
        name: &str,
        module: &wgpu::ShaderModule,
        bindings: impl IntoIterator<Item = wgpu::BindingType>,
        zero_initialize_workgroup_memory: bool,
    ) -> Pipeline {
        let (label, visibility) = (Some(name), wgpu::ShaderStages::COMPUTE);
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        let layout = self.raw.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let groups = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let raw = self.pipeline_cache.with(self, |cache| {
            self.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&self.raw.create_pipeline_layout(&groups)),
                module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory,
                },
                cache,
            })
        });
        Pipeline { raw, layout }
    }
}
