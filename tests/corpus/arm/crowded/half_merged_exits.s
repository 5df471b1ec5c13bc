@ Conditional writes of D registers of which one half is read, between conditional returns.
	.syntax unified
	.arch armv7-a
	.arch_extension mp
	.fpu neon-fp16
	.text
	.arm
	.global half_merged_exits; .type half_merged_exits, %function; .align 2
half_merged_exits:
	push {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	vpush {d8, d9, d10, d11, d12, d13}
	sub sp, sp, #36
	mov fp, sp
	mov r6, r0
	mov r9, r1
	ldr r0, [r6, #0]
	ldr r1, [r6, #4]
	ldr r4, [r6, #16]
	ldr r5, [r6, #20]
	ldr r8, [r6, #24]
	ldr r12, [r6, #28]
	ldr lr, [r6, #32]
	ldr r7, [r6, #36]
	ldr r10, [r6, #40]
	str r1, [fp, #0]
	str r0, [fp, #4]
	vstr d13, [fp, #8]
	vstr d13, [fp, #16]
	vstr s0, [fp, #24]
	vstr s26, [fp, #28]
	vcvt.f32.f64 s24, d13
	revsh r0, r12
	and r3, r3, #16
	strb r2, [r6], -r3, lsr #1
	subs r1, lr, r7, asr r10
	mvns r12, r10, lsl #15
	pkhbt r3, r4, r12
	cmp r8, r3, ror #5
	beq .Lhalf_merged_exits1
	mla lr, r5, r1, r1
	and r10, r0, #3
	.Lhalf_merged_exits3: subs r10, r10, #1
	movwhi r5, #13360
	smuadhi r4, lr, lr
	movthi r4, #49246
	vldrhi s27, .Lhalf_merged_exits6
	b .Lhalf_merged_exits7
	.align 3
.Lhalf_merged_exits6: .word 0xe3f0282f, 0x1b919959
.Lhalf_merged_exits7:
	bfils r1, lr, #6, #10
	bpl .Lhalf_merged_exits3
	vldr s1, [sp, #128]
	adds r2, r1, r10, asl #21
	vcvt.f64.s32 d1, s24
	.Lhalf_merged_exits1:
	ldr r4, [sp, #132]
	add r0, r1, r0, ror #7
	add r0, r4, r0, ror #7
	add r0, r5, r0, ror #7
	vmov r2, r3, d12
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	cmp r0, lr, ror #5
	addvc sp, sp, #36
	vpopvc {d8, d9, d10, d11, d12, d13}
	popvc {r4, r5, r6, r7, r8, r9, r10, r11, pc}
	.Lhalf_merged_exits2:
	vstr d12, [fp, #16]
	vstr d13, [fp, #8]
	tst r5, #73
	add r0, r2, r0, ror #7
	add r0, r4, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	addle sp, sp, #36
	vpople {d8, d9, d10, d11, d12, d13}
	pople {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	bxle lr
	ldrsb r2, [r6, #-12]
	cmp r2, r0, ror #5
	eorspl r5, r10, #169
	vldrmi d13, [r6, #28]
	vsqrtne.f64 d1, d13
	vldreq d0, [r6, #0]
	vmoveq.f32 s27, s3
	vmovne.f64 d12, d0
	rrxseq lr, r5
	eorlt r8, r6, lr, lsl #24
	uxtab16ge r1, r8, r0
	vldrge d0, [r6]
	vaddge.f32 s26, s24, s27
	and r10, r2, #3
	.Lhalf_merged_exits8: subs r10, r10, #1
	ldm r6!, {r0, r1, r3, r5}
	ldrsb r12, [r6]
	vcvt.f64.f32 d1, s26
	bpl .Lhalf_merged_exits8
	vdiv.f32 s26, s3, s26
	ldmea r6, {r8}
	mov r2, r1
	and r10, r5, #3
	b .Lhalf_merged_exits12
.Lhalf_merged_exits11:
	.Lhalf_merged_exits12:
	vnmla.f32 s1, s27, s1
	cmp r3, r12, ror #5
	dmb 
	vmlami.f64 d0, d0, d12
	orrmi r3, r6, lr, rrx
	movpl lr, r2, asr #27
	cmp r4, r8, ror #5
	bcs .Lhalf_merged_exits14
	and r7, lr, #3
	.Lhalf_merged_exits16: subs r7, r7, #1
	adr r2, .Lhalf_merged_exits19
	ldr r2, [r2, #4]
	b .Lhalf_merged_exits20
	.align 3
.Lhalf_merged_exits19: .word 0x46c4ef47, 0x1bdb8e25
.Lhalf_merged_exits20:
	bpl .Lhalf_merged_exits16
	bmi .Lhalf_merged_exits21
	mvns r5, r6, lsl r7
	b .Lhalf_merged_exits22
	.Lhalf_merged_exits21:
	.Lhalf_merged_exits22:
	add r0, r2, r0, ror #7
	add r0, r3, r0, ror #7
	add r0, r5, r0, ror #7
	add r0, r7, r0, ror #7
	add r0, r10, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d13
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	add sp, sp, #36
	vpop {d8, d9, d10, d11, d12, d13}
	pop {r4, r5, r6, r7, r8, r9, r10, r11, lr}
	b judge_mix
	.Lhalf_merged_exits14:
	.Lhalf_merged_exits15:
	movshi r1, r10, asr #19
	subs r10, #1
	bge .Lhalf_merged_exits11
	rscs r2, r10, r10, lsr #30
	mla r5, r8, lr, lr
	bfc r1, #7, #5
	add r0, r1, r0, ror #7
	add r0, r2, r0, ror #7
	add r0, r3, r0, ror #7
	add r0, r5, r0, ror #7
	add r0, r6, r0, ror #7
	add r0, r7, r0, ror #7
	add r0, r9, r0, ror #7
	add r0, r10, r0, ror #7
	vmov r2, r3, d0
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d1
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	vmov r2, r3, d13
	add r0, r2, r0, ror #7
	eor r0, r0, r3
	add sp, sp, #36
	vpop {d8, d9, d10, d11, d12, d13}
	pop {r4, r5, r6, r7, r8, r9, r10, r11, pc}
	.ltorg
	.size half_merged_exits, .-half_merged_exits
