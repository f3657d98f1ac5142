archd_folder(archd_common_image
  FILES bytes.h cubin.cc cubin.h elf.cc elf.h fatbin.cc fatbin.h names.cc names.h ptx.cc ptx.h
    tile_ir.cc tile_ir.h traps.cc traps.h
  USES archd_common_model)
