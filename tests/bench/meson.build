executable('page_codecs', 'page_codecs.c', dependencies: cpu_ref_dep)
