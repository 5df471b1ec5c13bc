@ Conditional writes of vectors of which one half is read, after calls.
	.syntax unified
	.arch armv7-a
	.arch_extension mp
	.fpu neon-fp16
	.text
	.thumb
	.global half_merged_calls; .type half_merged_calls, %function; .align 2
half_merged_calls:
	.cfi_startproc
	push {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	sub sp, sp, #68
	.cfi_def_cfa_offset 104
	mov r7, sp
	mov r11, r0
	ldr r0, [r11, #0]
	ldr r1, [r11, #4]
	ldr r4, [r11, #16]
	ldr r5, [r11, #20]
	ldr r8, [r11, #24]
	ldr r9, [r11, #28]
	ldr r10, [r11, #32]
	ldr r12, [r11, #36]
	ldr lr, [r11, #40]
	ldr r6, [r11, #44]
	str r0, [r7, #0]
	str r12, [r7, #4]
	str r4, [r7, #8]
	str r8, [r7, #12]
	str r5, [r7, #16]
	str r0, [r7, #20]
	vstr d0, [r7, #24]
	vstr d29, [r7, #32]
	vstr s2, [r7, #40]
	vstr s0, [r7, #44]
	vstr s1, [r7, #48]
	vstr s0, [r7, #52]
	vstr s1, [r7, #56]
	vstr s1, [r7, #60]
	it ne
	ldrhne r2, .Lhalf_merged_calls1
	add r0, r1, r0, ror #7
	add r0, r2, r0, ror #7
	add r0, r6, r0, ror #7
	add r0, r9, r0, ror #7
	add r0, r10, r0, ror #7
	add r0, lr, r0, ror #7
	cmp r12, r10, ror #5
	itt le
	addle sp, sp, #68
	pople {r4, r5, r6, r7, r8, r9, r10, r11, pc}
	strh r1, [r7, #10]
	b .Lhalf_merged_calls2
	.align 3
.Lhalf_merged_calls1: .word 0x8bf7cbe1, 0xebb4f897
.Lhalf_merged_calls2:
	it ne
	subsne r1, r6, r10, lsl #23
	vdiv.f32 s0, s3, s2
	and r1, r1, #1
	cbz r1, .Lhalf_merged_calls3
	eor r0, r0, r1
.Lhalf_merged_calls3:
	vqdmull.s32 q14, d0, d0[0]
	vmov.i64 q0, #0xff0000ff000000
	cmp r10, r6
	ldrex r0, [r11]
	cmp r10, r0, lsl #21
	and r3, r4, #16
	it cs
	vld2cs.32 {d0, d1}, [r11], r3
	vmov q0, q0
	and r6, r3, #3
	b .Lhalf_merged_calls6
.Lhalf_merged_calls5:
	.Lhalf_merged_calls6:
	vcvt.f16.f32 d1, q0
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d28
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d29
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	ldr r3, =judge_mix
	blx r3
	add lr, r0, #1
	subs r6, #1
	bge .Lhalf_merged_calls5
	vldr s1, [sp, #108]
	sbc r0, r6, r6, asl #1
	orr r1, lr, #61440
	mov r8, r3
	movw r12, #:lower16:(judge_global-(.Lhalf_merged_calls8+4))
	movt r12, #:upper16:(judge_global-(.Lhalf_merged_calls8+4))
	.Lhalf_merged_calls8: add r12, pc
	str r1, [r12, #4]
	ldr r12, [r12]
	adc r1, r0, r12
	push {r0, r3}
	push {r0, r3}
	it vc
	mvnvc r3, #3
	pop {r1, r2}
	vceq.f32 q14, q0, #0
	cmp r2, r3, ror #5
	bhi .Lhalf_merged_calls9
	sub r12, r1, r8
	vmul.f32 d0, d29, d1[0]
	.Lhalf_merged_calls9:
	.Lhalf_merged_calls10:
	vmov.f64 d1, d28
	cmp r12, r1, ror #5
	it gt
	strbgt r0, [r11, #0]!
	ite le
	cmnle r8, r8, lsl #16
	ldrgt r12, .Lhalf_merged_calls11
	add r0, r12, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d29
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	ldr r3, =judge_mix
	blx r3
	add lr, r0, #1
	it ne
	vstrne s2, [r7, #40]
	b .Lhalf_merged_calls12
	.align 3
.Lhalf_merged_calls11: .word 0x3e3c7257, 0xe86bd95f
.Lhalf_merged_calls12:
	it gt
	smlawtgt r2, lr, lr, lr
	rsbs r0, r2, r2
	pop {r1, r2}
	smmul r12, r1, r2
	str r12, [sp, #116]
	vmov.u16 r3, d0[2]
	ldr r8, [r7, #8]
	mov r12, r8
	it ls
	usat16ls r1, #4, r3
	and r6, r0, #3
	.Lhalf_merged_calls13: subs r6, r6, #1
	itt vc
	vldrvc d29, [r11]
	vqmovnvc.u32 d1, q14
	bic r3, r11, #7
	it le
	strle r9, [r7, #16]
	orr r4, r12, r12, lsl #17
	mov lr, r11, rrx
	vcvt.f64.f32 d0, s2
	mov r12, r11
	str r11, [r12], #-16
	ldr r12, [r12]
	ittt cs
	vldmcs r11, {d28, d29}
	addcs r10, r8, lr, lsr #6
	vpaddlcs.u16 q14, q14
	ite cc
	strbcc r4, [r11, #20]
	vmovcs.f32 s2, s0
	vldr d0, .Lhalf_merged_calls16
	b .Lhalf_merged_calls17
	.align 3
.Lhalf_merged_calls16: .word 0x15bf40a0, 0x1bd253db
.Lhalf_merged_calls17:
	push {r0, r3}
	ldmea r11, {r0, r1, r2, r3, r4, r5, r8, r9, r10, lr}
	vldr s3, [sp, #116]
	itt cs
	strhcs lr, [r11], #24
	mlacs lr, r4, r10, r9
	pop {r1, r2}
	vmov r4, r10, s2, s3
	vdiv.f32 s2, s1, s1
	bpl .Lhalf_merged_calls13
	and r9, r3, #16
	ldrd r2, r3, [r7, #16]
	add r0, r1, r0, ror #7
	add r0, r2, r0, ror #7
	add r0, r4, r0, ror #7
	add r0, r5, r0, ror #7
	add r0, r6, r0, ror #7
	add r0, r8, r0, ror #7
	add r0, r9, r0, ror #7
	add r0, r10, r0, ror #7
	add r0, r11, r0, ror #7
	add r0, r12, r0, ror #7
	add r0, lr, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d28
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d29
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	add sp, sp, #68
	pop {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	bx lr
	.cfi_endproc
	.ltorg
	.size half_merged_calls, .-half_merged_calls
	.type half_merged_calls_leaf, %function; .align 2
half_merged_calls_leaf:
	lsls r1, r2, #17
	smmlar r0, r1, r1, r1
	rsbs r2, r2, r0, asr #20
	add r1, r2, r2, rrx
	smmla r0, r1, r2, r1
	mls r2, r0, r0, r0
	bx lr
	.size half_merged_calls_leaf, .-half_merged_calls_leaf
